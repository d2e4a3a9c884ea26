"""Show versions and devices, and why a GPU is not in use."""

import argparse

from vitscope_app.cli.console import print_json, print_table
from vitscope_app.cli.options import add_json


def configure(parser: argparse.ArgumentParser) -> None:
    add_json(parser)


def run(options: argparse.Namespace) -> int:
    from vitscope.engines.diagnosis import diagnose

    report = diagnose()
    if options.json:
        print_json(vars(report))
        return 0
    rows = [["System", report.system]]
    rows += [[name, version or "not installed"] for name, version in report.versions.items()]
    rows += [[f"Device {name}", text + " (in use)" * (name == report.device)] for name, text in report.devices.items()]
    if report.why_no_gpu:
        rows.append(["No GPU is in use", report.why_no_gpu])
    if report.gpu_remedy:
        rows.append(["To use it, close ViTScope and run", report.gpu_remedy])
    rows += [["Downloaded weights", report.cache], ["Runs, models and the log", report.home]]
    print_table(rows, "<<")
    return 0
