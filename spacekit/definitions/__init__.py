"""Files to frozen `Memory` and `Agent` values, with located findings for what is wrong."""
