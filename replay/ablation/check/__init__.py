"""`check`: is the check itself to be trusted?"""
