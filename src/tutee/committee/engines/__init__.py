"""The simulators. Each module offers ``jobs(plan, records, threads)`` and ``memory(plan)``."""
