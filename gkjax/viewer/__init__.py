"""The 3D viewer: a page that viser serves on loopback. Only `view` imports this package's modules."""
