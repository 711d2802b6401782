"""Starting or joining Ray, and work that is the same on a cluster as here. Ray is imported only once it is used."""
