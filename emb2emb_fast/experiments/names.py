"""Each experiment's module, function and arguments. Listing them imports nothing."""

EXPERIMENTS: dict[str, tuple[str, ...]] = {
    "wikilarge": ("simplification", "table"),
    "wikilarge-ablation": ("simplification", "ablation"),
    "turkcorpus": ("turkcorpus", "table"),
    "yelp": ("sentiment", "table"),
    "yelp-ablation": ("sentiment", "ablation"),
    "yelp-labels": ("sentiment", "few_labels"),
    **{
        f"wang-{corpus}{suffix}": ("wang", function, corpus)
        for corpus in ("yelp", "captions", "amazon")
        for suffix, function in (("", "table"), ("-ablation", "ablation"))
    },
    "wang-yelp-fixed": ("wang", "with_fixed_embeddings", "yelp"),
    "cebab": ("aspects", "table"),
}
