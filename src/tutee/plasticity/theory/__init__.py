"""What can be predicted without simulating. An architecture names its theory, if it has one."""
