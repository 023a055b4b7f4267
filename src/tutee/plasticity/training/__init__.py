"""From a request to filled arrays: the runs of an ensemble, and what each of them records."""
