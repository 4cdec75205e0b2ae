"""Archives, formats that are refused, and files that are named twice."""

import gzip
import os
import zipfile

import pytest
from captures import (COMPRESSORS, OTHER_FORMATS, SKIPPABLE_FRAME, compress, flows, pcapng, tar_of,
                      zip_of)
from frames import pcap
from program import refusal, replay, require, write

A, B = pcap(flows(9000)), pcapng(flows(4, 9000))
each_kind = pytest.mark.parametrize("pack", [tar_of, zip_of])


@each_kind
def test_an_archive_is_read_as_a_folder(pack):
    content = pack({"./a.pcap": A, "in/b.gz": compress("gzip", B), "in/.c.pcap": A,
                    "__MACOSX/a.pcap": A, "résumé.txt": b"a note"})
    write("folder/archive", content)
    for result in replay("folder/archive"), replay("folder"), replay("-", input=content):
        assert result.total["packets"] == 9004
        assert result.err.count("résumé.txt: not a pcap or pcapng capture; skipped") == 1


@pytest.mark.parametrize("tool", COMPRESSORS)
def test_a_compressed_tar_of_many_members(tool):
    require(tool)
    content = compress(tool, tar_of({str(i): pcap(flows(1, i)) for i in range(3000)}))
    assert replay(write("a", content)).total["packets"] == 3000
    assert "cut short" in replay(write("cut", content[:-2]), status=3).err


@pytest.mark.parametrize("wrap", [bytes, gzip.compress])
def test_tars_joined_by_cat(wrap):
    content = wrap(tar_of({"a": A})) + wrap(tar_of({"b": B}))
    assert replay(write("x", content)).total["packets"] == 9004


def test_zips_joined_by_cat_are_damage():
    content = zip_of({"a": A}) + zip_of({"b": B})
    for result in replay(write("x", content), status=3), replay("-", input=content, status=3):
        assert result.total["packets"] in (9000, 4) and "several zips are joined" in result.err


@each_kind
@pytest.mark.parametrize("bad, packets, cause", [
    (A[:-1], 9003, "cut short"), (b"overwritten", 4, "not a pcap"),
    (pcap(flows(1), link=187), 4, "link type"), (zip_of({"a": A}), 4, "an archive inside"),
], ids=range(4))
def test_a_bad_member_is_named_and_the_rest_are_read(pack, bad, packets, cause):
    result = replay(write("x", pack({"bad.pcap": bad, "b": B})), status=3)
    assert result.total["packets"] == packets and f"x: bad.pcap: {cause}" in result.err


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_corrupt_zip_member(method):
    content = bytearray(zip_of({"a.pcap": pcap(flows(50)), "b": A}, method))
    content[100] ^= 0xFF
    result = replay(write("x", content), status=3)
    assert result.total["packets"] >= 9000 and "x: a.pcap: " in result.err


def test_a_cut_archive_is_damage():
    tar, zipped = tar_of({"b": B, "a": A}), zip_of({"b": B, "a": A})
    for content in tar[:1024], tar[:1100], tar[:9000], zipped[:9000], zipped[:-30], zipped[:-1]:
        result = replay(write("x", content), status=3)
        assert result.total["packets"] >= 4 and "cut short" in result.err


def test_archives_that_are_refused():
    content = bytearray(zip_of({"a.pcap": B}))
    content[6] |= 1
    content[content.rindex(b"PK\1\2") + 8] |= 1
    assert "x: an encrypted archive" in refusal(1, "replay", write("x", content))
    assert "no captures" in refusal(1, "replay", write("y", zip_of({})))


@pytest.mark.parametrize("name", OTHER_FORMATS)
def test_other_formats_are_named_with_their_converter(name):
    message = refusal(1, "replay", write("x", OTHER_FORMATS[name]))
    assert name in message and ("etl2pcapng" if name == "ETL" else "editcap") in message


@pytest.mark.parametrize("tool", ["lz4", "zstd"])
def test_skippable_frames(tool):
    require(tool)
    assert replay("-", input=2 * SKIPPABLE_FRAME + compress(tool, B)).total["packets"] == 4


@pytest.mark.parametrize("again", ["in/b", "./in/../in/b", "soft", "hard", "in"])
def test_a_file_named_twice_is_read_once(again):
    write("in/b", B)
    os.symlink("in/b", "soft")
    os.link("in/b", "hard")
    result = replay("in/b", again)
    assert result.total["packets"] == 4 and "the same file as in/b" in result.err
