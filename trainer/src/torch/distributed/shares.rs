//! Who takes which sentences, and which gradients travel together.

/// Each thing's process. The heaviest go first, each to the process with the least so far, and so the first process
/// has something whenever any has.
pub fn owners(weights: &[usize], processes: usize) -> Vec<usize> {
    let mut heaviest_first: Vec<usize> = (0..weights.len()).collect();
    heaviest_first.sort_by_key(|&thing| std::cmp::Reverse(weights[thing]));
    let (mut owners, mut loads) = (vec![0; weights.len()], vec![0; processes]);
    for thing in heaviest_first {
        owners[thing] = (0..processes).min_by_key(|&process| loads[process]).unwrap_or(0);
        loads[owners[thing]] += weights[thing];
    }
    owners
}

/// Small tensors are collected until they have `full` values. A larger one goes alone, and so is never copied.
pub fn buckets(sizes: &[usize], full: usize) -> Vec<Vec<usize>> {
    let (mut buckets, mut open, mut held) = (Vec::new(), Vec::new(), 0);
    for (tensor, &size) in sizes.iter().enumerate() {
        if size >= full {
            buckets.push(vec![tensor]);
            continue;
        }
        open.push(tensor);
        held += size;
        if held >= full {
            buckets.push(std::mem::take(&mut open));
            held = 0;
        }
    }
    buckets.extend((!open.is_empty()).then_some(open));
    buckets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_are_balanced_by_weight_and_may_be_empty() {
        assert_eq!(owners(&[3, 40, 10, 12, 15], 2), [1, 0, 1, 1, 1]);
        assert_eq!(owners(&[5, 9], 3), [1, 0]);
    }

    #[test]
    fn every_tensor_is_in_one_bucket() {
        assert_eq!(buckets(&[4, 50, 3, 5, 10, 1], 10), [vec![1], vec![0, 2, 3], vec![4], vec![5]]);
    }
}
