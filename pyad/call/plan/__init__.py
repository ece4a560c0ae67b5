"""From a recording to a program.

    variant = VariantCache(spec).record(args, signature, None)
    program = plan_of(variant, DERIVATIVE).compiler.current()

Reading order: `prep_spec`, `default_outputs`, `trees` (the structure of derivatives), `variant`,
`variant_cache`, `plans`, `outcome`, `compiler`, `batching`. Options add `sparsity`,
`check_finite` and `progress`; `derivative_warnings` reports what a sweep has flagged.
"""
