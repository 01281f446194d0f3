"""Types that reshape, slice, pad or rearrange elements without arithmetic."""
