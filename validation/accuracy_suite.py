"""The trials that accuracy.py runs, and that its tables and pictures show."""

from trials import Trial

SIZES = (48, 96, 192)
DAYS = {
    "galewsky": (4, 6),
    "williamson6": (1, 3, 7),
    "williamson5": (5,),
    "williamson2": (5,),
    "lauter": (0.5, 2),
    "deformation-cylinders": (6, 12),
    "deformation-bells": (6, 12),
    "deformation": (6, 12),
    "cosine-bell": (3, 12),
    "gaussian-hill": (3, 12),
    "lake-at-rest-rough": (1,),
    "lake-at-rest": (1,),
}
# Where there is no truth at some of those days, TT is held against dense's own change with N.
UNTRUE = ("galewsky", "williamson6", "williamson5", *(c for c in DAYS if c.startswith("deform")))
PICTURED = {("galewsky", 192): "vorticity", ("deformation-cylinders", 192): "tracer"}
LONGER = {"williamson6": 14, "williamson5": 15}
RECONSTRUCTIONS = ("plr", "upwind3", "upwind5", "weno5")


def standard(case, n):
    how = {"halved": case in UNTRUE, "keep": PICTURED.get((case, n))}
    return Trial(case, n, DAYS[case], saved=n > 48 and case in LONGER, **how)


def reconstructed(case, n, name):
    days = {"cosine-bell": 12, "williamson2": 5, "lauter": 0.5, "gaussian-hill": 3}[case]
    return Trial(case, n, (days,), {"reconstruction": name})


def limited(case, limiter):
    return standard(case, 96) if limiter == "none" else Trial(case, 96, (12,), {"limiter": limiter})


CASES = [standard(case, n) for n in SIZES[::-1] for case in DAYS]
FINE = Trial("williamson2", 384, (2,))
CENTURY = Trial("williamson2", 48, (5, 25, 50, 100))
TOLERANCES = [Trial("williamson6", 96, (3,), {"tol": tol}) for tol in (1e-3, 1e-4, 1e-5, 1e-6)]
LIMITED = [
    limited(case, limiter)
    for case in ("cosine-bell", "deformation-cylinders")
    for limiter in ("none", "minmod", "mc")
]
SCHEME_CASES = [("cosine-bell", 40), ("williamson2", 48)]
ORDER_CASES = [(case, n) for case in ("gaussian-hill", "lauter") for n in (48, 96)]
SCHEMES = [
    reconstructed(*one, name) for name in RECONSTRUCTIONS for one in SCHEME_CASES + ORDER_CASES
]
# The longest come first, so that no core waits at the end.
ORDERED = [*CASES[: len(DAYS)], FINE, *LIMITED, CENTURY, *CASES, *TOLERANCES, *SCHEMES]
SUITE = list({trial.name: trial for trial in ORDERED}.values())

FINE_JET = Trial("galewsky", 384, (4,), backends=("dense",))
# At C192 their ranks soon fill the tiles. At C96 they test the sampled step throughout.
EXTENDED = [standard(case, n).extended(day) for n in (192, 96) for case, day in LONGER.items()]
LONG = [*EXTENDED, FINE_JET]
