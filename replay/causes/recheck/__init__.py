"""`recheck`: did a change of code remove these failures?"""
