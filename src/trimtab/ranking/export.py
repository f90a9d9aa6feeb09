"""A policy as a SQL query or as plain JSON, for rankers that are not Trimtab."""

import msgspec
from msgspec.structs import replace

from trimtab.data.artefacts import to_json
from trimtab.formula import Column, Formula, parse, substitute
from trimtab.ranking.policy import Policy, without_logged_exposure
from trimtab.ranking.query import as_sql
from trimtab.ranking.storage import to_stored

__all__ = ["as_json", "as_sql"]


def as_json(policy: Policy) -> str:
    """The policy in the user's column names, with each variant's whole score as one formula."""
    yours = {name: Column(own) for name, own in policy.columns.items() if isinstance(own, str)}

    def renamed(formula: Formula) -> Formula:
        return substitute(without_logged_exposure(formula), yours)

    def live(formula: Formula) -> str:
        return str(renamed(formula))

    stored, limit = to_stored(policy), policy.shift_limit
    variants = [
        {
            "share": variant.share,
            "score": live(policy.formula(index)),
            "weights": {
                name: live(variant.weights[name]) if isinstance(weight, str) else weight
                for name, weight in stored.variants[index].weights.items()
            },
        }
        for index, variant in enumerate(policy.variants)
    ]
    main = variants[max(range(len(variants)), key=lambda index: policy.variants[index].share)]
    page = msgspec.to_builtins(policy.page.rewritten(lambda source, _: renamed(parse(source))))
    for embedding in policy.page.vectors:
        page["diversity"]["embedding"] = yours.get(embedding, Column(embedding)).name
    exported = {
        "format_version": stored.format_version,
        "score": main["score"],
        "weights": main["weights"],
        "terms": {name: live(term) for name, term in policy.terms.items()},
        "variants": variants,
        "slots": policy.page.slots,
        "eligible": live(policy.eligible) if policy.eligible else None,
        "page": page,
        "shift_limit": {"baseline": live(limit.baseline), "most": limit.most} if limit else None,
        "seed": policy.seed,
        "columns": stored.columns,
    }
    if stored.networks:
        exported["networks"] = [
            replace(net, inputs=[replace(i, formula=live(parse(i.formula))) for i in net.inputs])
            for net in stored.networks
        ]
    return to_json(exported).decode()
