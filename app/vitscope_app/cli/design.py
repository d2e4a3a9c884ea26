"""Put a network together from the survey's mechanisms, or fit one to a latency."""

import argparse
from dataclasses import asdict
from pathlib import Path

from vitscope.catalog.design import PRESETS, ROWS, Design
from vitscope.catalog.design_files import changed, named_design, write_design
from vitscope_app.cli.console import print_json, print_table, say, with_progress
from vitscope_app.cli.options import add_device, add_json
from vitscope_app.phrases import cost_facts, giga, millions


def add_design(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--design", default="small", help=f"what to start from: a file, or {', '.join(PRESETS)} (default: %(default)s)"
    )
    parser.add_argument(
        "--set", metavar="PART=VALUE", type=_change, action="append", default=[], help="change a part; may be repeated"
    )
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    rows = [f"  {name:<13}{', '.join(map(str, row.options)).lower()}" for name, row in ROWS.items()]
    parser.epilog = "\n".join(
        ["parts:", f"  {', '.join(name for name in asdict(Design()) if name not in ROWS)}", *rows]
    )


def design_of(options: argparse.Namespace) -> Design:
    return changed(named_design(options.design), dict(options.set))


def _change(text: str) -> tuple[str, str]:
    name, sign, value = text.partition("=")
    if not sign:
        raise argparse.ArgumentTypeError(f"{text!r} is not a part and its value, such as depth=6")
    return name, value


def configure(parser: argparse.ArgumentParser) -> None:
    add_design(parser)
    parser.add_argument("--budget", metavar="MS", type=float, help="search depth, width and patch for this latency")
    parser.add_argument(
        "--out", metavar="FILE", type=Path, help="save it as .json; with --budget, the first of the list"
    )
    add_device(parser)
    add_json(parser)


def run(options: argparse.Namespace) -> int:
    from vitscope.engines.devices import choose_device
    from vitscope.measure.budget import fit_budget
    from vitscope.measure.cost import measure_cost

    design, fitting = design_of(options), []
    if options.budget is not None:
        fitting = with_progress(fit_budget(design, options.budget, choose_device(options.device)), "Timing designs")
        design = fitting[0].design
    cost = measure_cost(design.entry())
    if options.out:
        write_design(design, options.out.expanduser())
    if options.json:
        found = [{"design": asdict(each.design), **asdict(each.cost), "ms": each.milliseconds} for each in fitting]
        print_json(found or {"design": asdict(design), **asdict(cost)})
        return 0
    if fitting:
        rows = [
            [
                *(str(getattr(each.design, name)) for name in ("patch", "width", "depth")),
                f"{each.milliseconds:.3g}",
                millions(each.cost.params),
                giga(each.cost.macs),
            ]
            for each in fitting
        ]
        print_table([["Patch", "Width", "Depth", "ms", "Parameters", "GMACs"], *rows], ">" * 6)
    else:
        print_table([[name, str(value).lower()] for name, value in asdict(design).items()], "<<")
        say(cost_facts(cost.params, cost.macs))
    if options.out:
        say(f"Saved {options.out}. Give that file as a model.")
    return 0
