"""perf_event as a library: `Counters`, groups, threads and sampling."""
