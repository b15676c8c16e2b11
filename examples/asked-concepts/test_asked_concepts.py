from cbmbench.testing import check_method


def test_keeps_the_contract():
    check_method("asked-concepts")
