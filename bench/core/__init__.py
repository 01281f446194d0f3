"""The four core operators. Each has a file that poses it for both devices, and lists each device's cases."""
