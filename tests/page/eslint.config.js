// Paths are relative to the repository's root, where `npm run lint` runs ESLint.

import js from '@eslint/js';
import globals from 'globals';

export default [
  { ignores: ['target/'] },
  js.configs.recommended,
  {
    rules: {
      eqeqeq: 'error',
      'no-shadow': 'error',
      'no-var': 'error',
      'prefer-const': ['error', { destructuring: 'all' }],
    },
  },
  { languageOptions: { globals: globals.browser } },
  { ignores: ['assets/**'], languageOptions: { globals: globals.node } },
];
