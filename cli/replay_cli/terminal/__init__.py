"""What commands print with. A command's own rendering is in its file; what several share is here."""
