# What `cbmbench fit` takes without -m. docs/fitting.md gives the reasons.
method: anchorcbm
label: anchorcbm
params: {concepts_per_call: 3, max_rounds: 20}
