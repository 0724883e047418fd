"""What the planner should have replied."""


def planner(question):
    return {"year": int(question[-5:-1]) - ("before" in question)}
