"""From a file to an `MjSpec`: MJCF of any age, URDF, and assets that are missing.

Each function that changes something appends a finding to `changes`. No file is ever written to.
"""

import re
from pathlib import Path
from xml.etree import ElementTree

import mujoco

from gkjax.core.errors import InvalidInput
from gkjax.core.file_kinds import HEAD_BYTES, file_kind, wrong_kind
from gkjax.core.files import MIB, read_bytes
from gkjax.core.findings import scenes as findings
from gkjax.core.result import Finding

MAX_BYTES = 64 * MIB

_COMMENT = re.compile(rb"<!--.*?-->", re.DOTALL)
_ROOT_TAG = re.compile(rb"<([A-Za-z]\w*)")
INCLUDE_TAG = re.compile(rb"""<include\s+file\s*=\s*["']([^"']*)""")
_UNKNOWN_ATTRIBUTE = re.compile(r"unrecognized attribute: '(\w+)'\s+Element '(\w+)'")
_LFS_POINTER = b"version https://git-lfs"
_MESH_SUFFIXES = (".stl", ".STL", ".obj", ".OBJ")

# Attributes that MuJoCo once had, by element. Each has the text that takes its place, where {} is its old value.
_RETIRED: dict[tuple[str, str], str] = {
    ("flag", "sensornoise"): "",
    ("flag", "passive"): 'spring="{0}" damper="{0}"',
    ("compiler", "convexhull"): "",
    ("compiler", "exactmeshinertia"): "",
    ("option", "apirate"): "",
    ("option", "collision"): "",
    ("option", "mpr_iterations"): 'ccd_iterations="{0}"',
    ("option", "mpr_tolerance"): 'ccd_tolerance="{0}"',
}


def read_spec(file: Path, changes: list[Finding]) -> mujoco.MjSpec:
    """Read an MJCF or a URDF file, which is recognised by its content.

    Raises:
        ValueError: MuJoCo cannot parse the file.
    """
    content = read_bytes(file, "scene", MAX_BYTES)
    root = _ROOT_TAG.search(_COMMENT.sub(b"", content))
    if root and root[1] == b"robot":
        return _read_urdf(file, content, changes)
    if root and root[1].startswith(b"mujoco"):
        return _read_mjcf(file.absolute(), content, changes)
    reason = wrong_kind(content, "a scene") if file_kind(content) else None
    raise InvalidInput(f"{file}: scene: {reason or 'this is neither MJCF nor URDF; give a file of one of those kinds'}")


def _parse(file: Path, texts: dict[Path, bytes]) -> mujoco.MjSpec:
    """Parse `file`, with these texts in the place of files. MuJoCo takes only a name that ends in .xml."""
    main = f"{file}.xml" if texts else str(file)  # it tells texts apart by their bare names, and this one is unused
    named = {main if path == file else str(path): text for path, text in texts.items()}
    return mujoco.MjSpec.from_file(main, include=named or None)


def _with_includes(file: Path, content: bytes) -> dict[Path, bytes]:
    """Return the text of a file and of all that it includes. Comments are blanked, and the lines keep their numbers."""
    texts: dict[Path, bytes] = {}
    waiting = [(file, content)]
    while waiting:
        path, text = waiting.pop()
        texts[path] = _COMMENT.sub(lambda comment: b"\n" * comment[0].count(b"\n"), text)
        for name in INCLUDE_TAG.findall(texts[path]):
            places = [folder / name.decode(errors="replace") for folder in (file.parent, path.parent)]
            found = next((place for place in places if place.is_file()), None)
            if found and not any(found.samefile(known) for known in texts):
                waiting.append((found, read_bytes(found, "scene", MAX_BYTES)))
    return texts


def _retire(texts: dict[Path, bytes], element: str, attribute: str) -> list[str]:
    """Replace a retired attribute in all the texts, and return the values that it had."""
    pattern = re.compile(rf"""(<{element}\b[^>]*?\s){attribute}\s*=\s*["']([^"']*)["']""".encode())
    values = []

    def replacement(match: re.Match[bytes]) -> bytes:
        values.append(match[2].decode(errors="replace"))
        return match[1] + _RETIRED[element, attribute].format(values[-1]).encode()

    for path, text in texts.items():
        texts[path] = pattern.sub(replacement, text)
    return values


def _read_mjcf(file: Path, content: bytes, changes: list[Finding]) -> mujoco.MjSpec:
    texts = {} if file.suffix == ".xml" else _with_includes(file, content)
    retired: dict[tuple[str, str], list[str]] = {}
    while True:
        try:
            spec = _parse(file, texts)
            break
        except ValueError as error:
            unknown = _UNKNOWN_ATTRIBUTE.search(str(error))
            key = (unknown[2], unknown[1]) if unknown else None
            if key is None or key not in _RETIRED or key in retired:
                raise
        texts = texts or _with_includes(file, content)
        retired[key] = _retire(texts, *key)

    for (element, attribute), values in retired.items():
        changes.append(_keep_effect(spec, file, element, attribute, values[-1]))
    return spec


def _keep_effect(spec: mujoco.MjSpec, file: Path, element: str, attribute: str, value: str) -> Finding:
    """Give the spec what a retired attribute asked for, and return the finding that says so."""
    if attribute == "exactmeshinertia" and value == "true":
        for mesh in spec.meshes:
            mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_EXACT
        return findings.EXACT_INERTIA_KEPT()
    if attribute == "collision" and value == "predefined":
        for geom in spec.geoms:
            geom.contype = 0
            geom.conaffinity = 0
        return findings.ATTRIBUTE_RENAMED(element=element, attribute=attribute, new="as geoms with a contype of 0")
    if attribute == "collision" and value == "dynamic" and spec.pairs:
        raise InvalidInput(f'{file}: option.collision: MuJoCo no longer has "dynamic"; remove it, and each <pair>')
    new = _RETIRED[element, attribute].format(value)
    if new:
        return findings.ATTRIBUTE_RENAMED(element=element, attribute=attribute, new=new)
    return findings.ATTRIBUTE_DROPPED(element=element, attribute=attribute)


def _holds_data(path: Path) -> bool:
    """Say whether a file is there, and is not just the pointer that a clone without Git LFS leaves."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return not stream.read(HEAD_BYTES).startswith(_LFS_POINTER)


def _mesh_places(urdf: Path, name: str, mesh_folder: str) -> list[Path]:
    """Return where a URDF's mesh may be, with the most literal place first. ROS is not asked."""
    folder = urdf.absolute().parent
    name = name.replace("\\", "/").removeprefix("file://")
    if not name.startswith("package://"):
        return [folder / name, folder / mesh_folder / name, folder / mesh_folder / Path(name).name]
    package, _, inside = name.removeprefix("package://").partition("/")
    above = [folder, *folder.parents]
    places = [each / package / inside for each in above]
    places += [each / inside for each in above[:3]]  # a package's folder often has another name than the package
    return [*places, folder / mesh_folder / Path(inside).name]


def _locate_meshes(file: Path, robot: ElementTree.Element, changes: list[Finding]) -> None:
    """Give each collision mesh an absolute path, to a file of a format that MuJoCo reads."""
    mesh_folder = next((each.get("meshdir", "") for each in robot.iterfind("mujoco/compiler")), "")
    moved = []
    by_stem: dict[str, Path] = {}
    for mesh in robot.iterfind("link/collision/geometry/mesh"):
        name = mesh.get("filename", "")
        places = [place for place in _mesh_places(file, name, mesh_folder) if place.name]
        readable = [place for place in places if place.suffix in _MESH_SUFFIXES]
        readable += [place.with_suffix(suffix) for place in places for suffix in _MESH_SUFFIXES]
        found = next(filter(_holds_data, readable), None)
        if found is None:
            raise InvalidInput(
                f"{file}: {name:.200}: this collision mesh was not found as STL or OBJ; keep the URDF in its package's "
                "folder, or convert the mesh"
            )
        if not by_stem.setdefault(found.stem, found).samefile(found):
            raise InvalidInput(f"{file}: {name:.200}: MuJoCo takes two meshes of one name for the same; rename one")
        if found != places[0]:
            moved.append(name)
        mesh.set("filename", str(found))
    if moved:
        changes.append(findings.MESHES_RELOCATED(files=findings.some(list(dict.fromkeys(moved)))))


def _read_urdf(file: Path, content: bytes, changes: list[Finding]) -> mujoco.MjSpec:
    try:
        robot = ElementTree.fromstring(content.strip())
    except (ElementTree.ParseError, LookupError) as error:
        raise InvalidInput(f"{file}: this URDF is not well-formed XML ({error}); correct it") from None
    if any("xacro" in element.tag for element in robot.iter()):
        raise InvalidInput(f"{file}: a xacro template, and not a URDF; run `xacro` on it, and give what that writes")
    visuals = [(link, visual) for link in robot.iterfind("link") for visual in link.findall("visual")]
    for link, visual in visuals:
        link.remove(visual)
    if visuals:
        changes.append(findings.VISUALS_LEFT_OUT())
    _locate_meshes(file, robot, changes)
    mimics = [joint.get("name", "") for joint in robot.iterfind("joint[mimic]")]
    if mimics:
        changes.append(findings.MIMIC_IGNORED(joints=findings.some(mimics)))

    for settings in robot.iterfind("mujoco/compiler"):
        settings.set("strippath", "false")
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(robot, encoding="unicode"))
    spec.meshdir = ""
    spec.compiler.fusestatic = False  # the base must stay a body, and a contract may name any link as its IMU
    _make_robot(file, spec, changes)
    return spec


def _make_robot(file: Path, spec: mujoco.MjSpec, changes: list[Finding]) -> None:
    """Add what a URDF leaves to its simulator: the free base, the motors, and what collides with what."""
    joints = [joint for joint in spec.joints if joint.type != mujoco.mjtJoint.mjJNT_FREE]
    if len(joints) == len(spec.joints):
        roots = spec.worldbody.bodies
        if len(roots) != 1 or roots[0].joints:
            raise InvalidInput(f"{file}: the joints hang from the world, and not from one base link; remove `world`")
        roots[0].add_freejoint()
        changes.append(findings.FREE_BASE_ADDED(body=roots[0].name))
    single = (mujoco.mjtJoint.mjJNT_HINGE, mujoco.mjtJoint.mjJNT_SLIDE)
    driven = [joint for joint in joints if joint.type in single]
    if not spec.actuators:
        for joint in driven:
            spec.add_actuator(name=joint.name, target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        changes.append(findings.MOTORS_ADDED(count=len(driven)))
    for geom in spec.geoms:
        if geom.parent.name != "world":
            geom.conaffinity = 0
    changes.append(findings.SELF_COLLISION_OFF())


def _matters(spec: mujoco.MjSpec, geom: mujoco.MjsGeom) -> bool:
    """Say whether a geom collides, or gives its body some of its mass."""
    paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
    if geom.contype or geom.conaffinity or geom.name in paired:
        return True
    low, high = spec.compiler.inertiagrouprange
    weightless = geom.mass == 0 or (not geom.mass > 0 and geom.density == 0) or not low <= geom.group <= high
    rule = spec.compiler.inertiafromgeom
    if weightless or geom.parent.name == "world" or rule == mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE:
        return False
    return bool(rule == mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE or not geom.parent.explicitinertial)


def leave_out_missing(file: Path, spec: mujoco.MjSpec, changes: list[Finding]) -> None:
    """Remove the meshes and textures whose files are missing, or refuse the scene if one is more than drawn."""
    folder = Path(spec.modelfiledir)
    missing = []
    for mesh in spec.meshes:
        if not mesh.file or _holds_data(folder / mesh.compiler.meshdir / mesh.file):
            continue
        users = [geom for geom in spec.geoms if geom.meshname == (mesh.name or Path(mesh.file).stem)]
        if any(_matters(spec, geom) for geom in users):
            raise InvalidInput(
                f"{file}: {mesh.file}: this mesh is missing, and it collides or gives a body its mass; "
                "put it there, or run `git lfs pull`"
            )
        missing.append(Path(mesh.file).name)
        for element in (*users, mesh):
            spec.delete(element)
    for texture in spec.textures:
        if texture.file and not _holds_data(folder / texture.compiler.texturedir / texture.file):
            missing.append(Path(texture.file).name)
            name = texture.name or Path(texture.file).stem
            for material in spec.materials:
                material.textures = ["" if used == name else used for used in material.textures]
            spec.delete(texture)
    if missing:
        changes.append(findings.ASSETS_LEFT_OUT(files=findings.some(missing)))


def standalone(spec: mujoco.MjSpec) -> mujoco.MjSpec:
    """Return a copy with its includes written out, in radians and quaternions, and with absolute asset paths."""
    spec = spec.copy()
    folder = Path(spec.modelfiledir)
    for asset in (*spec.meshes, *spec.hfields, *spec.skins):
        if asset.file:
            asset.name = asset.name or Path(asset.file).stem
            asset.file = str(folder / getattr(asset, "compiler", spec.compiler).meshdir / asset.file)
    for texture in spec.textures:
        texture_folder = folder / texture.compiler.texturedir
        if texture.file:
            texture.file = str(texture_folder / texture.file)
        texture.cubefiles = [str(texture_folder / file) if file else "" for file in texture.cubefiles]
    spec.compiler.savecompiled = False
    spec.compiler.savecanonical = True
    spec.strippath = False
    return mujoco.MjSpec.from_string(spec.to_xml())
