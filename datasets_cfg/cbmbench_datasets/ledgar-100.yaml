# LEDGAR: contract clauses, all 100 classes
description: Clauses of contracts are sorted by the kind of provision that they make.
hub: coastalcph/lex_glue
hub_config: ledgar
public: true
licence: CC BY 4.0
citation: Tuggener et al. 2020, LEDGAR; Chalkidis et al. 2022, LexGLUE
folder: ledgar
