from cbmbench.testing import check_method


def test_keeps_the_contract():
    small = {"backbone": "sentence-transformers/all-MiniLM-L6-v2", "finetuned": True, "n_concepts": 4, "kept": 2}
    check_method("informative-concepts", small)
