"""`blame`: which step caused this failure?"""
