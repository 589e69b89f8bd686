"""welford-launch --set-up.

`run` has `agent` look at every host, asks `plan` what each one needs, makes that with `keys`, and
has `agent` carry it out. `reach` takes the agent to a host. `layout` and `plan` are pure.
"""
