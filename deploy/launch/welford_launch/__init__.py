"""welford-launch. The modules account, commands, policy and verdict are pure."""


class Refusal(Exception):
    """The job cannot start, for a reason that the operator can act on."""
