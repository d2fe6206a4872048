"""What the commands do: testing, timing, inspecting and profiling models."""
