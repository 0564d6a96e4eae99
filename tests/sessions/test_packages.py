import json

from pytest_pmu.sessions.packages import version_in, versions


def install(folder, name, **files):
    (folder / name).mkdir(parents=True)
    for file, text in files.items():
        (folder / name / file).write_bytes(text.encode("latin-1"))
    return folder / name


def metadata(name, version):
    return f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"


def test_a_package_is_found_by_its_modules_and_the_first_on_the_path_counts(tmp_path):
    first, second, root = tmp_path / "first", tmp_path / "second", tmp_path / "project"
    install(first, "Py_YAML-6.dist-info", METADATA=metadata("Py-YAML", 6), RECORD="yaml/a.py,,\n")
    install(second, "Py_YAML-5.dist-info", METADATA=metadata("Py-YAML", 5))
    install(second, "old.egg-info", **{"PKG-INFO": metadata("old", 1), "top_level.txt": "older\n"})
    path = [str(first), str(tmp_path / "absent"), str(second)]
    assert versions(path, root) == {"py_yaml": "6", "old": "1"}
    assert versions(path, root, {"yaml"}) == {"py_yaml": "6"}
    assert versions(path, root, {"older"}) == {"old": "1"}


def test_the_project_itself_is_left_out(tmp_path):
    site, root = tmp_path / "site", tmp_path / "project"
    origin = {"direct_url.json": json.dumps({"url": root.as_uri()})}
    install(site, "editable-1.dist-info", METADATA=metadata("editable", 1), **origin)
    install(root, "in_place.egg-info", METADATA=metadata("in_place", 1))
    assert versions([str(site), str(root)], root) == {}


def test_damaged_metadata_is_passed_over(tmp_path):
    site = tmp_path / "site"
    damaged = [
        install(site, "empty-1.dist-info"),
        install(site, "nameless-1.dist-info", METADATA="Summary: none\n"),
        install(site, "latin-1.dist-info", METADATA=metadata("latin", 1) + "Author: André\n"),
    ]
    whole = install(site, "whole-1.dist-info", METADATA=metadata("whole", 1), **{"direct_url.json": "["})
    assert versions([str(site)], tmp_path / "project") == {"whole": "1"}
    assert [version_in(each) for each in (*damaged, whole)] == ["", "", "", "1"]
