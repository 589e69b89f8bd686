"""welford-launch. The modules commands, lineup, policy, reports and verdict are pure."""


class Refusal(Exception):
    """Something cannot be done, for a reason that the operator can act on."""
