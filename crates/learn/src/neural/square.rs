//! Products of matrices whose rows all have one width, as the tagger's do.

/// Every layer of a tagger has this many inputs and outputs, so that one routine serves them all.
pub const TAGGER_WIDTH: usize = 64;
/// A tile of sums fills twelve of AVX2's sixteen registers.
const TILE_ROWS: usize = 6;
const TILE_COLUMNS: usize = 16;

pub(super) type Vector = [f32; TAGGER_WIDTH];
type Strip = [f32; TILE_COLUMNS];

/// `sums += rows × matrix`.
#[inline(always)]
pub(super) fn add_product(sums: &mut [Vector], rows: &[Vector], matrix: &[Vector]) {
    for (sums, rows) in sums.chunks_mut(TILE_ROWS).zip(rows.chunks(TILE_ROWS)) {
        let rows: [&Vector; TILE_ROWS] = std::array::from_fn(|at| &rows[at.min(rows.len() - 1)]);
        for strip in 0..TAGGER_WIDTH / TILE_COLUMNS {
            let mut tile = [[0.0; TILE_COLUMNS]; TILE_ROWS];
            for (at, weights) in matrix[..TAGGER_WIDTH].iter().enumerate() {
                add_to_tile(&mut tile, |row| rows[row][at], &weights.as_chunks().0[strip]);
            }
            add_tile(sums, strip, &tile);
        }
    }
}

/// `matrix += leftᵀ × right`.
#[inline(always)]
pub(super) fn add_outer_products(matrix: &mut [Vector], left: &[Vector], right: &[Vector]) {
    for (number, sums) in matrix[..TAGGER_WIDTH].chunks_mut(TILE_ROWS).enumerate() {
        // The last tile overlaps the one before it.
        let first = (number * TILE_ROWS).min(TAGGER_WIDTH - TILE_ROWS);
        for strip in 0..TAGGER_WIDTH / TILE_COLUMNS {
            let mut tile = [[0.0; TILE_COLUMNS]; TILE_ROWS];
            for (left, right) in left.iter().zip(right) {
                add_to_tile(&mut tile, |row| left[first + row], &right.as_chunks().0[strip]);
            }
            // Through a copy, since a tile that is indexed in place is not kept in registers.
            let done = tile.map(|row| row.map(|sum| sum + 0.0));
            add_tile(sums, strip, &done[TILE_ROWS - sums.len()..]);
        }
    }
}

#[inline(always)]
fn add_to_tile(tile: &mut [Strip; TILE_ROWS], factor: impl Fn(usize) -> f32, terms: &Strip) {
    for (row, sums) in tile.iter_mut().enumerate() {
        let factor = factor(row);
        for at in 0..TILE_COLUMNS {
            sums[at] = factor.mul_add(terms[at], sums[at]);
        }
    }
}

#[inline(always)]
fn add_tile(sums: &mut [Vector], strip: usize, tile: &[Strip]) {
    for (sums, terms) in sums.iter_mut().zip(tile) {
        crate::vector::add_scaled(&mut sums[strip * TILE_COLUMNS..], 1.0, terms);
    }
}

/// Moves a matrix's singular values to about 1, by the Newton-Schulz iteration that Muon uses
/// (Jordan and others, 2024).
#[inline(always)]
pub(super) fn orthogonalise(rows: &mut [Vector]) {
    let [linear, cubic, quintic] = [3.4445, -4.775, 2.0315];
    let scale =
        |rows: &mut [Vector], by: f32| rows.as_flattened_mut().iter_mut().for_each(|x| *x *= by);
    let length = crate::vector::dot(rows.as_flattened(), rows.as_flattened()).sqrt();
    scale(rows, (length + 1e-12).recip());
    for _ in 0..5 {
        let mut gram = [[0.0; TAGGER_WIDTH]; TAGGER_WIDTH];
        add_outer_products(&mut gram, rows, rows);
        let mut polynomial = gram;
        scale(&mut polynomial, cubic / quintic);
        add_product(&mut polynomial, &gram, &gram);
        scale(&mut polynomial, quintic);
        let before = rows.to_vec();
        scale(rows, linear);
        add_product(rows, &before, &polynomial);
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    fn random(rows: usize, seed: u64) -> Vec<Vector> {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        (0..rows).map(|_| std::array::from_fn(|_| f32::from(rng.random_range(-4_i8..5)))).collect()
    }

    #[test]
    fn products_equal_plain_sums_whatever_the_number_of_rows() {
        for rows in [1, 6, 17] {
            let (left, right, matrix) = (random(rows, 1), random(rows, 2), random(TAGGER_WIDTH, 3));
            let (mut product, mut outer) = (right.clone(), matrix.clone());
            add_product(&mut product, &left, &matrix);
            add_outer_products(&mut outer, &left, &right);
            for j in 0..TAGGER_WIDTH {
                for i in 0..rows {
                    let sum: f32 = (0..TAGGER_WIDTH).map(|k| left[i][k] * matrix[k][j]).sum();
                    assert_eq!(product[i][j], right[i][j] + sum);
                }
                for i in 0..TAGGER_WIDTH {
                    let sum: f32 = (0..rows).map(|k| left[k][i] * right[k][j]).sum();
                    assert_eq!(outer[i][j], matrix[i][j] + sum);
                }
            }
        }
    }

    #[test]
    fn a_short_column_ends_as_long_as_the_others() {
        let mut rows = random(3 * TAGGER_WIDTH, 4);
        rows.iter_mut().for_each(|row| row[0] /= 20.0);
        orthogonalise(&mut rows);
        for column in 0..TAGGER_WIDTH {
            let length = rows.iter().map(|row| row[column].powi(2)).sum::<f32>().sqrt();
            assert!((0.6..1.25).contains(&length), "{column}: {length}");
        }
    }
}
