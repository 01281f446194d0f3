"""Types that read an image at fractional coordinates."""
