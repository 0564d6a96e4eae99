"""Measuring one test: its plan, jobs, schedule, spans, aggregation and confirmation."""
