"""What users hand us: tasks, and files of them or of prices, read as people and spreadsheets really save them."""
