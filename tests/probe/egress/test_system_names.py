from probe.egress.system_names import sole_names

HOSTS = """
# 192.0.2.9 retired.test
192.0.2.1 Only.Test  # and a remark
192.0.2.2 first.test alias.test
192.0.2.3 one.test
192.0.2.3 another.test
2001:db8:0::1 six.test
2001:db8::1 six.test
nonsense name.test
"""


def test_an_address_is_named_only_if_the_hosts_file_gives_it_one_name():
    assert sole_names(HOSTS) == {"192.0.2.1": "only.test", "2001:db8::1": "six.test"}
