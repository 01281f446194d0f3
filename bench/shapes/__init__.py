"""Work whose shapes or scalars change from call to call, and the memory that many shapes take."""
