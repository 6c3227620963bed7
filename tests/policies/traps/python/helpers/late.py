def middle(values: list[int]) -> float:
    import statistics

    return statistics.median(values)


def divide(by: int) -> float:
    return 1 / by
