"""A judge that likes every reply but the writer's, and one that always names the first step."""


def score(case):
    return 0.5 if case.agent == "writer" else 1


def first_deviation(run):
    return {"step": 1, "mode": "wrong plan", "reason": "It comes first."}
