"""Measuring tests: their plans, jobs, schedules and spans, recording one side, and settling doubts."""
