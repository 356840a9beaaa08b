"""The ways of different servers, credentials, and what is said when a store cannot be opened."""

import gzip
import os
import pickle

import pytest

import chunkwell as cw

from .servers import BUCKET, KEY_ID, SECRET
from .stores import KEYS, MB, all_that_is_said, cache_files, run, values, write_table


def signed(s3, key="sample.cw"):
    return s3.proxy.url + s3.server.signed(key, host=f"127.0.0.1:{s3.proxy.port}")


def with_password(web, key="sample.cw", password=SECRET):
    return web.url(f"password/{key}").replace("://", f"://{KEY_ID}:{password}@")


def test_a_signed_address_needs_no_head_and_shares_its_cache(s3, cache):
    assert s3.server.status("HEAD", s3.server.signed("sample.cw")) == 403
    assert cw.open(signed(s3)).get_many(KEYS) == values()
    s3.settle()
    renewed = s3.proxy.url + s3.server.signed("sample.cw", "GET", s3.proxy.url[7:], seconds=99)
    assert cw.open(renewed).get_many(KEYS) == values()
    assert len(s3.proxy.requests) == len(cache_files(cache)) == 1


@pytest.mark.parametrize("way", ["moved", "moved/moved", "no-etag", "gzip-if-asked"])
def test_servers_that_need_nothing_special(web, way):
    with web.open(f"{way}/sample.cw") as store:
        assert store[KEYS[200]] == values()[200] and web.fetched() < MB
        assert store.get_many(KEYS) == values()


def test_a_loop_of_redirects_ends(web):
    with pytest.raises(cw.StorageError, match="redirect"):
        web.open("loop/sample.cw", options={"retry_timeout": "0"})


def test_a_server_without_ranges_is_read_whole_if_that_fits(web, tmp_path):
    with web.open("no-ranges/sample.cw") as store:
        web.proxy.inject(then=404)
        assert store.get_many(KEYS) == values()
    web.proxy.inject()
    with pytest.raises(cw.DiskFullError, match=r"whole files.*CHUNKWELL_CACHE_SIZE"):
        web.open("no-ranges/sample.cw", cache_dir=tmp_path / "small", cache_size=MB)


def test_a_server_that_compresses_is_named_as_the_cause(web, tmp_path):
    path = write_table(tmp_path / "data.cw", count=9)
    path.write_bytes(gzip.compress(path.read_bytes()))
    web.server.put("zipped.cw.gz", path)
    with pytest.raises(cw.UnsupportedError, match="compresses"):
        web.open("gzip-always/zipped.cw")


def test_https_needs_a_certificate_that_is_trusted(nginx, tmp_path):
    url = f"{nginx.tls_url}/sample.cw"
    with pytest.raises(cw.StorageError, match="certificate"):
        cw.open(url, storage_options={"retry_timeout": "0"})
    os.environ["SSL_CERT_FILE"] = str(nginx.certificate)
    run(tmp_path, "assert cw.open(sys.argv[1]).get_many(KEYS) == values()", url)


@pytest.mark.parametrize("scheme", ["gs", "az"])
def test_google_and_azure_addresses_against_a_web_server(web, local, scheme):
    web.server.put("bucket/sample.cw", local)
    options = {"skip_signature": "true", "allow_http": "true"}
    if scheme == "gs":
        options |= {"base_url": web.root}
    else:
        options |= {"endpoint": web.root, "account_name": "tester"}
    with cw.open(f"{scheme}://bucket/sample.cw", storage_options=options) as store:
        assert store.get_many(KEYS) == values()
    assert not any("authorization" in request.head.lower() for request in web.proxy.requests)


def test_options_come_before_the_environment_and_that_before_a_profile(s3, tmp_path):
    folder = tmp_path / "home/.aws"
    folder.mkdir()
    keys = f"aws_access_key_id = {KEY_ID}\naws_secret_access_key = {s3.server.secret}"
    wrong = "aws_access_key_id = wrong\naws_secret_access_key = wrong"
    (folder / "credentials").write_text(f"[default]\n{wrong}\n[work]\n{keys}\n")
    (folder / "config").write_text(f"[profile work]\nendpoint_url = {s3.proxy.url}\n")
    assert s3.open()[KEYS[0]] == values()[0]
    assert cw.open(s3.url(), storage_options={"profile": "work"})[KEYS[0]] == values()[0]
    s3.export()
    assert cw.open(s3.url())[KEYS[0]] == values()[0]
    del os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
    with pytest.raises(cw.AccessError):
        cw.open(s3.url())
    os.environ["AWS_PROFILE"] = "work"
    assert cw.open(s3.url())[KEYS[0]] == values()[0]


def test_a_missing_object(site):
    with pytest.raises(cw.PathNotFoundError) as caught:
        site.open("missing.cw")
    assert site.url("missing.cw") in str(caught.value) and len(site.proxy.requests) == 1


@pytest.mark.parametrize("content", [b"", b"x", b"<html>Please sign in</html>" * 9000])
def test_an_object_that_is_no_store(site, tmp_path, cache, content):
    (tmp_path / "other").write_bytes(content)
    site.server.put("other.cw", tmp_path / "other")
    with pytest.raises(cw.NotAStoreError):
        site.open("other.cw")
    assert not cache_files(cache)


def test_an_upload_that_was_cut_short(site, tmp_path, local):
    (tmp_path / "half").write_bytes(local.read_bytes()[: 5 * MB])
    site.server.put("half.cw", tmp_path / "half")
    with pytest.raises(cw.CorruptionError):
        site.open("half.cw")


def test_a_write_says_to_upload_a_finished_file(site):
    store = site.open()
    writes = [lambda mode=mode: site.open("sample.cw", mode) for mode in ("r+", "a", "w", "x")]
    writes += [store.write, store.compact, store.clear, lambda: store.update(a=b"")]
    writes += [lambda: store.tag("v2"), lambda: store.arrays["rows"].resize((1, 1000))]
    writes += [lambda: store.copy_to(site.url("copy.cw"))]
    for write in writes:
        with pytest.raises(cw.ReadOnlyError, match="upload"):
            write()
    assert all(request.head.startswith("GET ") for request in site.proxy.requests)


def test_an_unknown_option_is_refused_by_name(site):
    with pytest.raises(cw.InvalidError, match="secrett") as caught:
        site.open(options={"secrett": SECRET})
    assert SECRET not in all_that_is_said(caught.value) and not site.proxy.requests


def test_each_failure_says_which_it_is_and_no_secret(web, s3, dead_end):
    hasty, wrong = {"retry_timeout": "0"}, s3.options | {"secret_access_key": "hush-wrong"}
    failures = [
        (cw.AccessError, s3.url(), wrong),
        (cw.AccessError, s3.url(), s3.options | {"token": "hush-token"}),
        (cw.AccessError, s3.url(), s3.options | {"skip_signature": "true"}),
        (cw.AccessError, signed(s3).replace("Signature=", "Signature=hush"), {}),
        (cw.AccessError, with_password(web, password="hush-wrong"), {}),
        (cw.PathNotFoundError, "s3://no-such-bucket/sample.cw", s3.options),
        (cw.PathNotFoundError, with_password(web, "missing.cw?token=hush#hush"), {}),
        (cw.UnreachableError, s3.url(), wrong | hasty | {"endpoint": dead_end}),
        (cw.UnreachableError, f"{dead_end.replace('//', '//me:hush@')}/a.cw?sig=hush", hasty),
        (cw.InvalidError, f"s3://{KEY_ID}:hush/hush@{BUCKET}/sample.cw", s3.options),
    ]
    for kind, url, options in failures:
        for attempt in (cw.open, lambda url, **options: cw.shards([url], **options)):
            with pytest.raises(kind) as caught:
                attempt(url, storage_options=options)
            assert "hush" not in all_that_is_said(caught.value)


@pytest.mark.parametrize("status", [400, 403, 404, 418, 503])
def test_a_reply_that_quotes_the_request_is_not_quoted(web, status):
    store = cw.open(with_password(web) + "?token=hush", storage_options={"retry_timeout": "0"})
    data = cw.Dataset(store)
    web.proxy.inject(then=status)
    for read in (lambda: store[KEYS[200]], lambda: list(cw.Loader(data, 8, range(200, 208)))):
        with pytest.raises(cw.Error) as caught:
            read()
        assert "hush" not in all_that_is_said(caught.value)


def test_no_secret_is_shown_or_cached(web, s3, cache):
    addresses = [(with_password(web) + "?token=hush", {}), (signed(s3), {}), (s3.url(), s3.options)]
    secrets = ["hush", addresses[1][0].rpartition("=")[2]]
    for url, options in addresses:
        store = cw.open(url, storage_options=options)
        shards = cw.shards([url], storage_options=options)
        things = [store, store.path, store.stats(), store.read(), store.table("other"), shards]
        things += [store.arrays["rows"], store.records("train"), cw.Dataset(store), store.tags]
        with pytest.warns(cw.SamplingWarning) as warned:
            cw.Dataset(store, prefix="nothing")
        with pytest.raises(cw.NotFoundError) as caught:
            cw.shards([url], records="nothing", storage_options=options)
        joined = cw.mix([shards + shards, cw.Dataset(store)])
        things += [joined, shards + shards, cw.Loader(shards)]
        things += [it._repr_html_() for it in things if hasattr(it, "_repr_html_")]
        shown = f"{things} {warned[0].message} {all_that_is_said(caught.value)}"
        assert not any(secret in shown for secret in secrets)
        assert pickle.loads(pickle.dumps(store))[KEYS[9]] == shards[9] == values()[9]
    assert len(cache_files(cache)) == 3
    for path in cache.glob("*/*"):
        assert not any(it.encode() in path.read_bytes() + bytes(path) for it in secrets[1:])
        assert b"hush-" not in path.read_bytes() and b"=hush" not in path.read_bytes()
