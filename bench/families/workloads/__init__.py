"""One module to a family, each with a list WORKLOADS. They are found by looking, so none is listed here."""
