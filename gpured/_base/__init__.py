"""What every layer uses: dtypes, devices and messages."""
