"""Every raw call to a server is made here."""
