"""What every layer says and checks things with."""
