"""Compare models on a dataset, and test whether they differ."""

import argparse

from vitscope.catalog.request import Request
from vitscope.errors import UsageError
from vitscope_app.cli.console import print_json, print_table, say
from vitscope_app.cli.evaluating import add_evaluation_options, as_json, run_evaluation, settled_match
from vitscope_app.cli.options import MODEL_HELP, add_weights, load_with_notes, open_chosen_dataset
from vitscope_app.phrases import giga, millions


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", "--model", action="append", default=[], help=f"{MODEL_HELP}; give two or more")
    add_weights(parser)
    add_evaluation_options(parser)


def run(options: argparse.Namespace) -> int:
    if len(options.model) < 2:
        raise UsageError("Name at least two models, each with -m.")
    dataset = open_chosen_dataset(options)
    split = dataset.find_split(options.split)
    if not dataset.has_labels(split):
        raise UsageError(f"The images of {dataset.title} ({split}) have no labels, so there is no accuracy to compare.")
    from vitscope.engines.team import joined
    from vitscope.measure.comparison import compare_scores
    from vitscope.measure.cost import cost_of

    evaluations, costs = [], []
    with joined(options.device) as (team, device):
        for name in options.model:  # one at a time in memory; what is done is stored, should a later one be refused
            model = load_with_notes(Request(name, options.weights, options.classes, options.ema), device)
            match = settled_match(model, dataset, split, options)
            evaluations.append(run_evaluation(model, dataset, split, match, options, team))
            costs.append(cost_of(model))
            del model
    scores, titles = [each.scores for each in evaluations if each.scores], [each.title for each in evaluations]
    pairs = compare_scores(scores)
    if options.json:
        models = [{**as_json(each), **vars(cost)} for each, cost in zip(evaluations, costs, strict=True)]
        tests = [
            {
                "first": pair.first,
                "second": pair.second,
                "difference": pair.difference,
                "p_value": pair.p_value,
                "only_first_right": [dataset.names[image] for image in pair.only_first],
                "only_second_right": [dataset.names[image] for image in pair.only_second],
            }
            for pair in pairs
        ]
        print_json({"models": models, "pairs": tests})
    else:
        rows = [["Model", "Top-1", "95% interval", "Top-5", "Parameters", "GMACs", "Images/s", "Engine"]]
        for each, found, cost in zip(evaluations, scores, costs, strict=True):
            accuracy = (
                f"{found.top1.value:.1%}",
                "{:.1%} to {:.1%}".format(*found.top1.interval),
                f"{found.top5.value:.1%}",
            )
            speed = f"{each.outputs.images_per_second:,.1f}"
            rows.append([each.title, *accuracy, millions(cost.params), giga(cost.macs), speed, each.engine])
        say(f"{dataset.title}, {split}")
        print_table(rows, "<>>>>>><")
        for pair in pairs:
            say(pair.verdict(titles))
    return int(any(each.outputs.errors for each in evaluations))
