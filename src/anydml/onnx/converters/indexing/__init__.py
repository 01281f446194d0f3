"""Types that read or write at indices, or that compute indices."""
