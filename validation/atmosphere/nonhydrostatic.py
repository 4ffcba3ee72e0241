"""The figures and pictures of docs/nonhydrostatic.md. See --help.

Each run's results are kept in runs/nonhydrostatic/, and are not computed again.
"""

import functools
import resource
import time
from pathlib import Path

import click
import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import curve_fit

import ttsphere
from ttsphere.cases import linear_waves, small_planets

ROOT = Path(__file__).parents[2]
RUNS, IMAGES = ROOT / "runs" / "nonhydrostatic", ROOT / "docs" / "images"
DAY, WAVE_PLANET = 86400, ttsphere.Planet(radius=small_planets.WAVE_RADIUS, rotation=0.0)
main = click.Group()


def kept(function):
    @functools.wraps(function)
    def once(*arguments):
        path = RUNS / ("-".join(map(str, (function.__name__, *arguments))) + ".npz")
        if not path.exists():
            RUNS.mkdir(parents=True, exist_ok=True)
            np.savez(path, **function(*arguments))
        return dict(np.load(path))

    return once


def save(figure, name):
    figure.savefig(IMAGES / f"{name}.png", dpi=80)


def equator(fields, *names):
    """The longitudes, and the mean of the two rows of cells beside the equator."""
    beside = abs(fields.lats.values) < 46 / fields.sizes["Xdim"]
    order = np.argsort(fields.lons.values[beside])
    values = (fields[name].values[..., beside][..., order] for name in ("lons", *names))
    return [(one[..., ::2] + one[..., 1::2]) / 2 for one in values]


@kept
def mode_run(n, levels):
    mode = linear_waves.Mode()
    model = ttsphere.Model(mode.at_rest(levels), n=n, nonhydrostatic=True, start=mode.start)
    first, phases, shares = model.dataset(state := model.start()).w, [], []
    for _ in range(12):
        state = model.advance(state, round(np.pi / 4 / mode.frequency() / model.dt))
        phases.append(state.days * DAY * mode.frequency())
        shares.append(float((model.dataset(state).w * first).sum() / (first * first).sum()))

    def wave(phase, size, speed, decay, lag):
        return size * np.exp(-decay * phase / (2 * np.pi)) * np.cos(speed * phase - lag)

    return {"fit": curve_fit(wave, phases, shares, [1, 1, 0, 0])[0]}


@main.command()
def mode():
    exact = linear_waves.Mode().frequency
    print(f"exact {exact():.6f} /s; hydrostatic {exact(True) / exact() - 1:+.1%}")
    for n, levels in [(12, 5), (24, 10), (36, 15)]:
        _, speed, decay, _ = mode_run(n, levels)["fit"]
        print(f"C{n}, {levels} levels: frequency {speed - 1:+.3%}, loss a period {decay:.3%}")


@kept
def wave_run(n, levels, nonhydrostatic):
    model = ttsphere.Model(
        case="gravity-wave",
        **{"n": n, "levels": levels, "nonhydrostatic": nonhydrostatic, "output_every": 5 / 6},
        variables="potential_temperature,geopotential_height",
    )
    fields = model.dataset(model.advance(model.start(), days=3000 / DAY))
    lon, theta, height = equator(fields, "potential_temperature", "geopotential_height")
    theta -= small_planets.stratified(WAVE_PLANET, height)
    return {"lon": lon, "km": height.mean(1) / 1000, "theta": theta}


@main.command("gravity-wave")
def gravity_wave():
    runs = {one: wave_run(*one) for one in [(24, 10, True), (48, 10, True), (48, 10, False)]}
    for options, run in runs.items():
        place = np.radians(run["lon"]), 1000 * run["km"]
        both = np.array([run["theta"], linear_waves.gravity_wave(WAVE_PLANET, *place, 3000)])
        run["theta"] = both - both.mean(axis=2, keepdims=True)
        model, exact = run["theta"].reshape(2, -1)
        print(options, f"correlation {np.corrcoef(model, exact)[0, 1]:.3f}")
    *_, full, hydrostatic = runs.values()
    shown = {"Linear theory": full["theta"][1], "Non-hydrostatic": full["theta"][0]}
    shown["Hydrostatic"] = hydrostatic["theta"][0]
    figure, panels = plt.subplots(3, figsize=(9, 6), sharex=True, layout="constrained")
    for panel, (title, theta) in zip(panels, shown.items(), strict=True):
        bands = np.linspace(-0.11, 0.11, 12)
        drawn = panel.contourf(full["lon"], full["km"], theta, bands, cmap="RdBu_r", extend="both")
        panel.set(title=title, ylabel="height, km")
    panels[-1].set_xlabel("longitude")
    figure.colorbar(drawn, ax=panels, label="departure of potential temperature at 3000 s, K")
    save(figure, "gravity-wave")


@kept
def mountain_run(n, levels, nonhydrostatic):
    options = {"n": n, "levels": levels, "nonhydrostatic": nonhydrostatic, "output_every": 2 / 3}
    model = ttsphere.Model(case="mountain-waves", variables="geopotential_height", **options)
    fields = model.dataset(model.advance(model.start(), days=2400 / DAY))
    lon, temperature, height = equator(fields, "temperature", "geopotential_height")
    return {"lon": lon, "km": height / 1000, "warming": temperature - 300}


@main.command("mountain-waves")
@click.option("--n", default=36)
@click.option("--levels", default=30)
def mountain_waves(n, levels):
    figure, panels = plt.subplots(2, figsize=(9, 5.5), sharex=True, layout="constrained")
    for panel, title in zip(panels, ("Non-hydrostatic", "Hydrostatic"), strict=True):
        run = mountain_run(n, levels, title != "Hydrostatic")
        low = run["warming"][run["km"].mean(axis=1) < 20]
        power = np.sum(abs(np.fft.rfft(low)[:, 1:]) ** 2, axis=0)
        print(title, f"largest {abs(low).max():.2f} K; ", end="")
        print(f"variance in waves under four cells {power[n:].sum() / power.sum():.1e}")
        lon, bands = np.broadcast_to(run["lon"], run["km"].shape), np.linspace(-1.3, 1.3, 14)
        drawn = panel.contourf(lon, run["km"], run["warming"], bands, cmap="RdBu_r", extend="both")
        panel.set(title=title, ylabel="height, km")
    panels[-1].set_xlabel("longitude")
    figure.colorbar(drawn, ax=panels, label="temperature less 300 K at 2400 s")
    save(figure, "mountain-waves")


@main.command("baroclinic-wave")
def baroclinic_wave():
    """The two runs take turns, so that both meet the same load on the machine."""
    models = [ttsphere.Model(case="baroclinic-wave", nonhydrostatic=one) for one in (False, True)]
    states, seconds = [model.start() for model in models], np.zeros((9, 2))
    for day, run in np.ndindex(seconds.shape):
        began = time.process_time()
        states[run] = models[run].advance(states[run], days=1)
        seconds[day, run] = time.process_time() - began
    plain, full = (model.dataset(state) for model, state in zip(models, states, strict=True))
    squares = (full.surface_pressure - plain.surface_pressure) ** 2
    print(f"rms {float(squares.weighted(plain.area).mean()) ** 0.5:.3f} Pa on day 9")
    print("steps", [model.dt for model in models], "s; largest w", float(abs(full.w).max()))
    print("ms a step", np.median(seconds[1:], axis=0) * 1000 * models[0].dt / DAY)


@kept
def storm_run(n):
    """Every five minutes, and maps at 5 km every half hour."""
    options = {"output_every": 1 / 12, "variables": "pressure_thickness"}
    model = ttsphere.Model(case="supercell", n=n, **options)
    state, found = model.start(), {}
    for output in range(25):
        fields = model.dataset(state := model.advance(state, days=300 / DAY) if output else state)
        wet = fields.specific_humidity + fields.cloud_water + fields.rain_water
        masses = fields.pressure_thickness * fields.area / ttsphere.Planet.gravity
        air, water = float(masses.sum()), float((masses * wet).sum())
        rain = float((fields.precipitation * fields.area).sum())
        row = {"updraught": float(fields.w.max()), "fallen": rain}
        row |= {"dry": air - water, "water": water + rain}
        if output and output % 6 == 0:
            row |= {name: fields[name][29:31].mean("lev").values for name in ("w", "rain_water")}
        for name, value in row.items():
            found.setdefault(name, []).append(value)
        click.echo(f"{5 * output} min: {row['updraught']:.1f} m/s", err=True)
    return found | {"lons": fields.lons.values, "lats": fields.lats.values}


@main.command()
@click.argument("sizes", type=int, nargs=-1, required=True)
def supercell(sizes):
    figure = plt.figure(figsize=(10, 7.5), layout="constrained")
    above, below = figure.subfigures(2, height_ratios=(1.9, 1))
    curves, minutes = below.subplots(1, 2), 5 * np.arange(25)
    for n in sizes:
        run = storm_run(n)
        label = f"C{n}, {small_planets.STORM_RADIUS * np.pi / 2000 / n:.1f} km"
        rate = np.diff(run["fallen"]) / 300e6
        curves[0].plot(minutes, run["updraught"], label=label)
        curves[1].plot(minutes[1:] - 2.5, rate)
        places = [np.round([run["lons"], sign * run["lats"]], 6).reshape(2, -1) for sign in (1, -1)]
        w, mirrored = (run["w"].reshape(4, -1)[:, np.lexsort(one)] for one in places)
        print(label, "\n  w, m/s:", run["updraught"][::6].round(1), "most", run["updraught"].max())
        print("  rain, 1e6 kg/s:", rate[5::6].round(1), "fallen, kg:", run["fallen"][-1])
        print("  drift:", [np.ptp(run[name]) / run[name][0] for name in ("dry", "water")])
        print("  asymmetry of w:", abs(w - mirrored).max(axis=1))
    curves[0].set(xlabel="minutes", ylabel="strongest updraught, m/s")
    curves[1].set(xlabel="minutes", ylabel="rain, million kg/s")
    curves[0].legend()
    lon, lat = (run["lons"].ravel() + 180) % 360 - 180, run["lats"].ravel()
    near, maps = (abs(lon) < 70) & (abs(lat) < 70), above.subplots(2, 4, sharex=True, sharey=True)
    styles = [
        (run["w"], np.linspace(-22, 22, 12), "RdBu_r", "w at 5 km, m/s"),
        (1000 * run["rain_water"], np.arange(0.5, 11), "YlGnBu", "rain at 5 km, g/kg"),
    ]
    for panels, (values, bands, colours, label) in zip(maps, styles, strict=True):
        for panel, one in zip(panels, values, strict=True):
            shown = lon[near], lat[near], one.ravel()[near], bands
            drawn = panel.tricontourf(*shown, cmap=colours, extend="max")
            panel.set(xlim=(-50, 50), ylim=(-60, 60), aspect=1)
        above.colorbar(drawn, ax=panels, label=label)
    for half_hours, panel in enumerate(maps[0], 1):
        panel.set_title(f"{30 * half_hours} minutes")
    save(figure, "supercell")


@main.command()
@click.argument("n", type=int)
@click.option("--backend", default="auto")
@click.option("--steps", default=8, help="between two reports")
@click.option("--reports", default=3)
def planet(n, backend, steps, reports):
    """The supercell's first steps, on the planet that has cells of 2 km at this N."""
    model = ttsphere.Model(case="supercell", n=n, radius=4000 * n / np.pi, backend=backend)
    state = model.start()
    print(model, f"the start took {time.process_time():.0f} s", flush=True)
    for _ in range(reports):
        began, state = time.process_time(), model.advance(state, steps)
        seconds = (time.process_time() - began) / steps
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(f"to {state.days * DAY:.0f} s: {seconds:.2f} s a step, {memory:.1f} GB", flush=True)
    if backend != "dense":
        print(f"{model.report(state)['dense_share'] * 6 * n * n:.0f} of the finest cells are held")


if __name__ == "__main__":
    main()
