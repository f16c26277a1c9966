"""The guard and the spelling of URLs, as functions of text. Nothing here opens a connection."""

import pytest

from protege.errors import InvalidInput
from protege.knowledge.web import guard, sitemaps, urls
from protege.knowledge.web.download import Failed

PRIVATE = """127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 0.0.0.0 224.0.0.1
    255.255.255.255 192.0.0.192 168.63.129.16 127.1 0x7f000001 2130706433 0177.0.0.1 0 ::1 ::
    fd00:ec2::254 fec0::1 ff02::1 ::ffff:10.0.0.1 ::127.0.0.1 64:ff9b::a00:1 2002:7f00:1::
    fe80::1 localhost a.localhost"""


def is_refused(host, allowed=()):
    try:
        guard.check_without_dns(host, allowed)
    except guard.Refused:
        return True
    return False


def test_private_addresses_are_refused_however_they_are_spelt():
    assert [host for host in PRIVATE.split() if not is_refused(host)] == []
    public = ["93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"]
    assert [host for host in public if is_refused(host)] == []
    assert not is_refused("10.1.2.3", ["10.1.0.0/16"])
    assert is_refused("10.2.2.3", ["10.1.0.0/16"])


def test_one_private_address_refuses_a_name_unless_the_name_is_allowed(monkeypatch):
    monkeypatch.setattr(guard, "look_up", lambda host: ["93.184.216.34", "10.0.0.1"])
    with pytest.raises(guard.Refused, match="PROTEGE_PRIVATE_HOSTS"):
        guard.checked_addresses("wiki.test", ["other.test"])
    assert guard.checked_addresses("wiki.test", ["wiki.test"]) == ["93.184.216.34", "10.0.0.1"]


def test_a_page_has_one_spelling():
    for typed, url in {
        " Help.Example.com ": "https://help.example.com/",
        "example.com:8443/a": "https://example.com:8443/a",
        "http://example.com:80/a/../%7Eb/?utm_source=x&id=3#top": "http://example.com/~b/?id=3",
        "https://bücher.example/größe 1": "https://xn--bcher-kva.example/gr%C3%B6%C3%9Fe%201",
        "https://example.com/help/%2e%2e/x": "https://example.com/x",
    }.items():
        assert urls.typed(typed) == url
    for typed in ["", "two words", "ftp://a.test", "file:///a", "https://u:p@a.test", "a.test:x"]:
        with pytest.raises(InvalidInput):
            urls.typed(typed)


def test_a_site_is_one_folder_of_one_host():
    site = urls.Site("https://shop.test", "/help/")
    assert site.page("http://www.shop.test/help/a#b") == "https://shop.test/help/a"
    others = [
        "https://shop.test/helpers",
        "https://a.shop.test/help/",
        "https://shop.test:81/help/",
    ]
    assert not any(map(site.page, others))
    assert urls.have_one_owner("https://example.co.uk/", "http://help.example.co.uk/")
    assert not urls.have_one_owner("https://example.co.uk/", "https://other.co.uk/")


def test_a_sitemap_with_entities_or_deep_nesting_is_refused():
    for body in [
        b'<!DOCTYPE a [<!ENTITY b "c">]><urlset>&b;</urlset>',
        b"<urlset>" * 99,
        b"<urlset",
    ]:
        with pytest.raises(Failed, match="The sitemap"):
            sitemaps.read(body)
