"""`mmft-hf extract`."""

import argparse
import logging

from mmft_hf.commands.options import open_table, parse_settings
from mmft_hf.data.examples import gather_for
from mmft_hf.media.store import Store
from mmft_hf.modeling.feature_spec import FeatureSpec
from mmft_hf.processes import is_main_process
from mmft_hf.training.build import Builder
from mmft_hf.training.recipe import Recipe

logger = logging.getLogger(__name__)


def run(args: argparse.Namespace) -> None:
    recipe, table = Recipe.load(args.recipe, parse_settings(args.overrides)), open_table(args)
    if args.from_hcrn:
        from mmft_hf.media.hcrn import import_hcrn

        if is_main_process():
            appearance, motion = args.from_hcrn
            spec, store = FeatureSpec(**recipe.of(FeatureSpec)), Store(args.store or table.default_store)
            import_hcrn(appearance, motion, spec, store, table.name, table.videos)
        return

    questions = [question for split in table.splits for question in table.questions(split)]
    builder = Builder(recipe, table, train=[])
    inputs = gather_for(
        builder.processor,
        table,
        questions,
        store=args.store,
        skip_missing=args.skip_missing,
        motion_weights=builder.sources.motion_weights,
    )
    ready = len({question.video_id for question in questions if question in inputs})
    logger.info(
        "%s videos are ready, with %s.",
        f"{ready:,}",
        " and ".join(builder.processor.video_inputs) or "nothing to extract",
    )
