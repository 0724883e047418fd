"""`swap`: did this reply cause this failure?"""
