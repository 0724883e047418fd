def router(ticket):
    return "billing"


def desk(route):
    return "billing"
