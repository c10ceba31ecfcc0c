"""The command-line flags that say where descriptions come from, which `facts` and `infer` share."""

import argparse

from qurious.errors import UserError
from qurious.facts import sources
from qurious.facts.descriptions import MIN_SIMILARITY, Describer


def add_lookup_arguments(parser: argparse.ArgumentParser, *, required: bool = False) -> None:
    group = parser.add_argument_group("looking up descriptions")
    source = group.add_mutually_exclusive_group(required=required)
    source.add_argument("--entities", metavar="FILE", help="a table of entity, description and optional type")
    source.add_argument(
        "--lookup",
        choices=sources.SERVICES,
        help=f"send entity names to this service; google reads its key from {sources.KEY_VARIABLE}",
    )
    group.add_argument("--lookup-url", metavar="URL", help="the service's endpoint, for a mirror")
    group.add_argument("--contact", default="", help="your address for the User-Agent, as Wikimedia asks")
    group.add_argument(
        "--min-similarity",
        type=float,
        default=MIN_SIMILARITY,
        metavar="COSINE",
        help="the least likeness of a description to the record's context (default: %(default)s)",
    )


def describer_from(args: argparse.Namespace) -> Describer | None:
    """None unless the flags ask for a look-up."""
    if args.lookup_url and not args.lookup:
        raise UserError("--lookup-url needs --lookup, to say which service it is")
    if not 0 <= args.min_similarity <= 1:
        raise UserError(f"--min-similarity is a cosine from 0 to 1, not {args.min_similarity}")
    if args.entities:
        return Describer(sources.local(args.entities), args.min_similarity)
    if args.lookup:
        source = sources.online(args.lookup, url=args.lookup_url, contact=args.contact)
        return Describer(source, args.min_similarity)
    return None
