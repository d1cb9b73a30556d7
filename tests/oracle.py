"""The IBSI features computed naively: dense matrices, loops over voxels, other libraries.

It shares no code with Radloom. Arrays are [z, y, x]; grey level 0 means outside the region.
"""

from itertools import product

import numpy as np
from scipy import ndimage, spatial, special, stats
from skimage.measure import marching_cubes, mesh_surface_area

SIZE_TAGS = {
    "rlm": "sre lre lgre hgre srlge srhge lrlge lrhge glnu glnu_norm"
    " rlnu rlnu_norm r_perc gl_var rl_var rl_entr",
    "szm": "sze lze lgze hgze szlge szhge lzlge lzhge glnu glnu_norm"
    " zsnu zsnu_norm z_perc gl_var zs_var zs_entr",
    "dzm": "sde lde lgze hgze sdlge sdhge ldlge ldhge glnu glnu_norm"
    " zdnu zdnu_norm z_perc gl_var zd_var zd_entr",
    "ngl": "lde hde lgce hgce ldlge ldhge hdlge hdhge glnu glnu_norm"
    " dcnu dcnu_norm dc_perc gl_var dc_var dc_entr dc_energy",
}


def compute_entropy(p):
    return -(p[p > 0] * np.log2(p[p > 0])).sum()


def divide_or_default(numerator, denominator, default=np.nan):
    return numerator / denominator if abs(denominator) > 1e-12 else default


def get_level(levels, index):
    return levels[tuple(index)] if all(0 <= i < n for i, n in zip(index, levels.shape, strict=True)) else 0


def list_offsets(dimensions, distance=1):
    return [np.array(s) for s in product(range(-distance, distance + 1), repeat=dimensions) if any(s)]


def list_directions(dimensions):
    return list_offsets(dimensions)[len(list_offsets(dimensions)) // 2 :]


def build_glcm(levels, n_levels, step):
    matrix = np.zeros((n_levels + 1, n_levels + 1))
    for index in np.argwhere(levels):
        matrix[get_level(levels, index), get_level(levels, index + step)] += 1
    return (matrix + matrix.T)[1:, 1:]


def build_glrlm(levels, shape, step):
    matrix = np.zeros(shape)
    for index in np.argwhere(levels):
        level, length = get_level(levels, index), 1
        if get_level(levels, index - step) != level:
            while get_level(levels, index + length * step) == level:
                length += 1
            matrix[level - 1, length - 1] += 1
    return matrix


def build_zone_matrix(levels, shape, measure):
    matrix = np.zeros(shape)
    for level in range(1, levels.max() + 1):
        zones, count = ndimage.label(levels == level, np.ones((3,) * levels.ndim))
        for zone in range(1, count + 1):
            matrix[level - 1, measure(zones == zone) - 1] += 1
    return matrix


def iter_neighbourhoods(levels, distance):
    offsets = list_offsets(levels.ndim, distance)
    for index in np.argwhere(levels):
        neighbours = np.array([get_level(levels, index + step) for step in offsets])
        yield get_level(levels, index), neighbours[neighbours > 0]


def build_ngtdm(levels, n_levels, distance):
    matrix = np.zeros((n_levels, 2))
    for level, neighbours in iter_neighbourhoods(levels, distance):
        if neighbours.size:
            matrix[level - 1] += 1, abs(level - neighbours.mean())
    return matrix


def build_ngldm(levels, shape, distance, coarseness):
    matrix = np.zeros(shape)
    for level, neighbours in iter_neighbourhoods(levels, distance):
        matrix[level - 1, (abs(neighbours - level) <= coarseness).sum()] += 1
    return matrix


def compute_glcm_features(matrix, _voxels=None):
    p, n = matrix / matrix.sum(), len(matrix)
    i, j = np.indices(p.shape) + 1
    difference, total, margin = abs(i - j), i + j, p.sum(axis=0)
    mean = (i * p).sum()
    variance = ((i - mean) ** 2 * p).sum()
    independent = np.outer(margin, margin)
    cross_entropy = -(p[p > 0] * np.log2(independent[p > 0])).sum()
    return {
        "joint_max": p.max(),
        "joint_avg": mean,
        "joint_var": variance,
        "joint_entr": compute_entropy(p),
        "diff_avg": (difference * p).sum(),
        "diff_var": ((difference - (difference * p).sum()) ** 2 * p).sum(),
        "diff_entr": compute_entropy(np.bincount(difference.ravel(), p.ravel())),
        "sum_avg": (total * p).sum(),
        "sum_var": ((total - (total * p).sum()) ** 2 * p).sum(),
        "sum_entr": compute_entropy(np.bincount(total.ravel(), p.ravel())),
        "energy": (p**2).sum(),
        "contrast": (difference**2 * p).sum(),
        "dissimilarity": (difference * p).sum(),
        "inv_diff": (p / (1 + difference)).sum(),
        "inv_diff_norm": (p / (1 + difference / n)).sum(),
        "inv_diff_mom": (p / (1 + difference**2)).sum(),
        "inv_diff_mom_norm": (p / (1 + difference**2 / n**2)).sum(),
        "inv_var": (p[difference > 0] / difference[difference > 0] ** 2).sum(),
        "corr": divide_or_default(((i - mean) * (j - mean) * p).sum(), variance, 1),
        "auto_corr": (i * j * p).sum(),
        "clust_tend": ((total - 2 * mean) ** 2 * p).sum(),
        "clust_shade": ((total - 2 * mean) ** 3 * p).sum(),
        "clust_prom": ((total - 2 * mean) ** 4 * p).sum(),
        "info_corr1": divide_or_default(compute_entropy(p) - cross_entropy, compute_entropy(margin), 0),
        "info_corr2": np.sqrt(1 - np.exp(-2 * round(compute_entropy(independent) - compute_entropy(p), 13))),
    }


def compute_size_features(family, matrix, voxels):
    n = matrix.sum()
    p, (i, j) = matrix / n, np.indices(matrix.shape) + 1.0
    weights = j**-2, j**2, i**-2, i**2, (i * j) ** -2, (i / j) ** 2, (j / i) ** 2, (i * j) ** 2
    values = [(p * weight).sum() for weight in weights]
    for axis in (1, 0):
        values += [(matrix.sum(axis) ** 2).sum() / n, (p.sum(axis) ** 2).sum()]
    values += [
        n / voxels,
        *(((k - (k * p).sum()) ** 2 * p).sum() for k in (i, j)),
        compute_entropy(p),
        (p**2).sum(),
    ]
    return dict(zip(SIZE_TAGS[family].split(), values, strict=False))


def compute_ngtdm_features(matrix, _voxels=None):
    i = np.flatnonzero(matrix[:, 0]) + 1
    n, s = matrix[i - 1].T
    p, difference, present = n / n.sum(), abs(i[:, None] - i), len(i)
    return {
        "coarseness": divide_or_default(1, p @ s, 1e6),
        "contrast": divide_or_default(
            (np.outer(p, p) * difference**2).sum() * s.sum() / n.sum(), present * (present - 1), 0
        ),
        "busyness": divide_or_default(p @ s, abs((i * p)[:, None] - i * p).sum(), 0),
        "complexity": (difference * np.add.outer(p * s, p * s) / np.add.outer(p, p)).sum() / n.sum(),
        "strength": divide_or_default((np.add.outer(p, p) * difference**2).sum(), s.sum(), 0),
    }


def build_matrices(levels, outline, n_levels, columns, distance=1, coarseness=0):
    """For each family, its matrices: one a direction, or just one."""
    shape = (n_levels, columns)
    outside = np.argwhere(~np.pad(outline, 1)) - 1

    def measure_border_distance(zone):
        return int(spatial.distance.cdist(np.argwhere(zone), outside, "cityblock").min())

    return {
        "cm": [build_glcm(levels, n_levels, step * distance) for step in list_directions(levels.ndim)],
        "rlm": [build_glrlm(levels, shape, step) for step in list_directions(levels.ndim)],
        "szm": [build_zone_matrix(levels, shape, np.sum)],
        "dzm": [build_zone_matrix(levels, shape, measure_border_distance)],
        "ngt": [build_ngtdm(levels, n_levels, distance)],
        "ngl": [build_ngldm(levels, shape, distance, coarseness)],
    }


def compute_mean_features(family, pairs):
    """The mean over (matrix, voxels) pairs, of those that have counts."""
    formula = {"cm": compute_glcm_features, "ngt": compute_ngtdm_features}.get(
        family, lambda *pair: compute_size_features(family, *pair)
    )
    results = [formula(matrix, voxels) for matrix, voxels in pairs if matrix.any()]
    return {tag: np.mean([features[tag] for features in results]) for tag in results[0]} if results else {}


def compute_texture(levels, outline, n_levels=None, **options):
    """Every texture feature that has a value, under every aggregation. Slices run along axis 0."""
    n_levels, voxels = n_levels or levels.max(), np.count_nonzero(levels)
    volume = build_matrices(levels, outline, n_levels, voxels, **options)
    slices = [
        build_matrices(*pair, n_levels, voxels, **options) for pair in zip(levels, outline, strict=True)
    ]
    sizes = np.count_nonzero(levels, axis=(1, 2))
    features = {}
    for family, volume_matrices in volume.items():
        planar = np.array([slice_matrices[family] for slice_matrices in slices])
        n = planar.shape[1]
        aggregations = {
            "2D_avg": [(matrix, size) for row, size in zip(planar, sizes, strict=True) for matrix in row],
            "2D_comb": [(row.sum(axis=0), n * size) for row, size in zip(planar, sizes, strict=True)],
            "2_5D_avg": [(matrix, voxels) for matrix in planar.sum(axis=0)],
            "2_5D_comb": [(planar.sum(axis=(0, 1)), n * voxels)],
            "3D_avg": [(matrix, voxels) for matrix in volume_matrices],
            "3D_comb": [(sum(volume_matrices), len(volume_matrices) * voxels)],
        }
        for aggregation, pairs in aggregations.items():
            suffix = aggregation if n > 1 else aggregation.rpartition("_")[0]
            features |= {
                f"{family}_{tag}_{suffix}": value
                for tag, value in compute_mean_features(family, pairs).items()
            }
    return features


def compute_statistics(x, prefix="stat"):
    p10, p25, median, p75, p90 = np.percentile(x, [10, 25, 50, 75, 90])
    central, is_constant = x[(x >= p10) & (x <= p90)], np.ptp(x) == 0
    features = {
        "mean": x.mean(),
        "var": x.var(),
        "skew": 0 if is_constant else stats.skew(x),
        "kurt": 0 if is_constant else stats.kurtosis(x),
        "median": median,
        "min": x.min(),
        "p10": p10,
        "p90": p90,
        "max": x.max(),
        "iqr": p75 - p25,
        "range": np.ptp(x),
        "mad": abs(x - x.mean()).mean(),
        "rmad": abs(central - central.mean()).mean() if central.size else np.nan,
        "medad": abs(x - median).mean(),
        "cov": divide_or_default(x.std(), x.mean()),
        "qcod": divide_or_default(p75 - p25, p75 + p25),
    }
    if prefix == "stat":
        features |= {"energy": (x**2).sum(), "rms": np.sqrt((x**2).mean())}
    return {f"{prefix}_{tag}": value for tag, value in features.items()}


def compute_histogram(levels, n_levels):
    counts = np.bincount(levels, minlength=n_levels + 1)[1:]
    modes = np.flatnonzero(counts == counts.max()) + 1
    features = {
        "mode": modes[abs(modes * len(levels) - levels.sum()).argmin()],
        "entropy": compute_entropy(counts / counts.sum()),
        "uniformity": ((counts / counts.sum()) ** 2).sum(),
    }
    if n_levels > 1:
        slope = np.gradient(counts)
        features |= {"max_grad": slope.max(), "max_grad_g": slope.argmax() + 1}
        features |= {"min_grad": slope.min(), "min_grad_g": slope.argmin() + 1}
    return compute_statistics(levels, "ih") | {f"ih_{tag}": value for tag, value in features.items()}


def compute_volume_histogram(x, scale):
    """`x` takes values of the evenly spaced `scale`."""
    volume = np.array([(x >= step).mean() for step in scale])
    fraction = np.arange(len(scale)) / (len(scale) - 1)
    v10, v90 = (volume[fraction >= f - 1e-12].max() for f in (0.1, 0.9))
    i10, i90 = (min(scale[volume <= f + 1e-12], default=scale[-1]) for f in (0.1, 0.9))
    features = {
        "v10": v10,
        "v90": v90,
        "i10": i10,
        "i90": i90,
        "diff_v10_v90": v10 - v90,
        "diff_i10_i90": i10 - i90,
    }
    return {f"ivh_{tag}": value for tag, value in features.items()}


def compute_peaks(image, inside, spacing):
    all_points = np.indices(image.shape).reshape(3, -1).T * spacing
    near = spatial.distance.cdist(np.argwhere(inside) * spacing, all_points) <= (3000 / (4 * np.pi)) ** (
        1 / 3
    )
    means = near @ image.ravel() / near.sum(axis=1)
    return {"loc_peak_loc": means[image[inside] == image[inside].max()].max(), "loc_peak_glob": means.max()}


def compute_morphology(image, outline, inside, spacing):
    corners, faces, _, _ = marching_cubes(1.0 - np.pad(outline, 1), 0.5, method="lorensen")
    corners = corners.astype(float) * spacing
    volume, area = abs(np.linalg.det(corners[faces]).sum()) / 6, mesh_surface_area(corners, faces)
    hull, (z, y, x) = spatial.ConvexHull(corners), np.ptp(corners, axis=0)
    centres, points, values = np.argwhere(outline) * spacing, np.argwhere(inside) * spacing, image[inside]
    c, b, a = 2 * np.sqrt(np.linalg.eigvalsh(np.cov(centres.T)))
    alpha, beta, degree = np.sqrt(1 - b**2 / a**2), np.sqrt(1 - c**2 / a**2), np.arange(21)
    legendre = special.eval_legendre(degree, (alpha**2 + beta**2) / (2 * alpha * beta))
    ellipsoid_area = 4 * np.pi * a * b * ((alpha * beta) ** degree / (1 - 4 * degree**2) * legendre).sum()
    weights = spatial.distance.squareform(1 / spatial.distance.pdist(points))
    deviations = values - values.mean()
    scale = weights.sum() * (deviations**2).sum()
    features = {
        "volume": volume,
        "vol_approx": outline.sum() * np.prod(spacing),
        "area_mesh": area,
        "av": area / volume,
        "comp_1": volume / (np.sqrt(np.pi) * area**1.5),
        "comp_2": 36 * np.pi * volume**2 / area**3,
        "sph_dispr": area / np.cbrt(36 * np.pi * volume**2),
        "sphericity": np.cbrt(36 * np.pi * volume**2) / area,
        "asphericity": np.cbrt(area**3 / (36 * np.pi * volume**2)) - 1,
        "com": np.linalg.norm(centres.mean(axis=0) - np.average(points, 0, values)),
        "diam": spatial.distance.pdist(corners).max(),
        "pca_maj_axis": 2 * a,
        "pca_min_axis": 2 * b,
        "pca_least_axis": 2 * c,
        "pca_elongation": b / a,
        "pca_flatness": c / a,
        "vol_dens_aabb": volume / (x * y * z),
        "area_dens_aabb": area / (2 * (x * y + y * z + z * x)),
        "vol_dens_aee": volume / (4 / 3 * np.pi * a * b * c),
        "area_dens_aee": area / ellipsoid_area,
        "vol_dens_conv_hull": volume / hull.volume,
        "area_dens_conv_hull": area / hull.area,
        "integ_int": volume * values.mean(),
        "moran_i": len(values) * (deviations @ weights @ deviations) / scale,
        "geary_c": (len(values) - 1)
        * (weights * np.subtract.outer(deviations, deviations) ** 2).sum()
        / (2 * scale),
    }
    return {f"morph_{tag}": value for tag, value in features.items()}
